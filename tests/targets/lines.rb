# Allocations whose line is easy to get wrong. Each line of input names a method to run.
$VERBOSE = nil
syscall(157, 0x59616d61, -1) rescue nil # prctl(PR_SET_PTRACER), to anyone; it fails without Yama
$stdout.sync = true
KEPT = []

def last(size)
  "x" * size # @last
end

def pass_on(size)
  last(size) # @pass_on
end

def branch(size)
  text = if size > 0
    "y" * size # @branch
  else
    "never"
  end
  text
end

def element(size)
  [
    "z" * size, # @element
    nil,
  ]
end

# These allocate in an instruction of the VM, and not in a method that has a frame.
def append(text, tail)
  text << tail # @append
end

def literal(number)
  number += 1
  { a: 1, b: 2, c: 3, d: 4, e: 5, f: 6, g: 7, h: 8, i: 9, j: 10 } # @literal
end

def before_literal(tail)
  ["#{tail}!", # @before_literal
   { a: 1 }]
end

TAIL = "t" * 300_000

def awkward
  40.times { KEPT << pass_on(300_000) << branch(300_000) << element(300_000) << append(+"a", TAIL) }
  40.times { KEPT << before_literal(TAIL) }
  30_000.times { KEPT << literal(_1) }
  eval("KEPT << 'n' * 12_000_000", binding, "negative", -5)
  eval("KEPT << 'i' * 12_000_000", binding, "<internal-tool>")
end

def small_array(number) KEPT << Array.new(100, number) end # @small_array

def small_arrays
  20_000.times do |number|
    small_array(number)
    50.times { Object.new }
  end
  GC.start
end

puts "ready"
while (line = gets)
  send(line.chomp)
  puts "ok"
end
