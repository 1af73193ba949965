# Makes the objects that each line of its input names, and answers with what `types` should gain.
require "objspace"

$VERBOSE = nil
syscall(157, 0x59616d61, -1) rescue nil # prctl(PR_SET_PTRACER), to anyone; it fails without Yama
$stdout.sync = true
$kept = []

def figures(group) "#{group[0].class}=#{group.size},#{group.sum { ObjectSpace.memsize_of(_1) }}" end

# Each is measured before the block moves its contents to a hidden object.
def hide(group, &block)
  $kept = group
  figures(group).tap { group.each(&block) }
end

def shifted() hide(Array.new(1000) { Array.new(5000, 1) }, &:shift) end

# 3.4 writes from a hidden copy, which shares the text.
def written() File.open(File::NULL, "w") { |file| hide(Array.new(1000) { "w" * 50_000 }) { file.write(_1) } } end

def integers() figures($kept = Array.new(1000) { (-7)**(30 + _1) }) end

def collect() 3.times { GC.start } end

collect
puts "ready"
while (line = $stdin.gets)
  answer = send(line.strip)
  collect
  puts answer
end
