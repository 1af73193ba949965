# Runs each line of its input as a command. script.py and script.pl have the same ones.
require "objspace"

$VERBOSE = nil
syscall(157, 0x59616d61, -1) rescue nil # prctl(PR_SET_PTRACER), to anyone; it fails without Yama
$stdout.sync = true
$kept, $workers = [], []

module Shop
  class Order
    def initialize(id) @id = id end
  end
  Pair = Struct.new(:left, :right)
end

def churn(size) (0...5).to_h { |i| [i.to_s, "c" * (size + i)] }.size end

def keep(size)
  $kept << "k" * size # @large
end

def leak
  200.times do |i|
    churn(30000)
    keep(20000 + i % 2) # @caller
    $kept << "s" * (5000 + i % 2) # @small
  end
  collect
end

def collect() GC.start end

def drop
  $kept.clear
  collect
end

def thread
  Thread.new { $kept << "t" * 300000 }.join # @thread
  nil
end

def fiber
  fiber = Fiber.new do
    Fiber.yield
    $kept << "f" * 300000 # @fiber
  end
  2.times { fiber.resume }
  nil
end

def twins
  [*(10...30).map { "one-of-many-files-with-the-same-text-#{_1}" }, *"a".."j"].each do |file|
    eval("$kept << 'e' * 300000", binding, file)
    collect
  end
  nil
end

def evaluate
  20.times do |i|
    eval("\n" * i + "$kept << 'e' * 300000", binding, "made-\u00e9#{i % 2}")
    collect
  end
  nil
end

def fork
  child = Process.fork do
    leak
    puts Process.pid
    $stdin.gets
    exit!(0)
  end
  raise unless Process.wait2(child)[1].success?
end

def descend(depth) depth.zero? ? churn(600) - 5 : descend(depth - 1) + 1 end

def work
  loop do
    raise unless descend(300) == 300 && eval("churn(1000)") == 5
    raise unless Enumerator.new { |out| 9.times { out << "g" * 1000 } }.next.size == 1000
    raise unless Thread.new { churn(100000) }.value == 5
  end
end

def busy
  $workers = Array.new(2) { Thread.new { work } }
  nil
end

# Keeps replacing what it holds with objects of other kinds, so that its slots change hands.
def turnover
  makers = [proc { [_1, _1.to_s] }, proc { |i| (0..i % 20).to_h { [_1, 0] } }, proc { Shop::Pair.new(_1, 0) },
            proc { "x" * (_1 % 400) }, proc { [0] * (_1 % 30) }]
  held = []
  replace = proc { |count| held[count % 12] = Array.new(count * 7919 % 20000, &makers[count % makers.size]) }
  $workers = [Thread.new { (0..).each(&replace) }]
  nil
end

def check
  GC.compact
  raise unless $workers.all?(&:alive?)
end

# Answers with what the new objects of each class take.
def objects
  made = [Array.new(3000) { Shop::Order.new(_1) }, Array.new(2000) { Shop::Pair.new(_1, 0) },
          Array.new(2000) { "s" * (1000 + _1) }, Array.new(1000) { Array.new(500 + _1) },
          Array.new(1000) { |i| (0..50 + i % 100).to_h { [_1, 0] } }]
  made[0][0].define_singleton_method(:special) { nil }
  $kept << made
  answer = made.map { |group| "#{group[0].class}=#{group.size},#{group.sum { ObjectSpace.memsize_of(_1) }}" }
  collect
  answer.join(" ")
end

# Blocks until the next line comes.
def idle
  local = "l" * 7_000_000
  puts "idle"
  raise unless IO.select([$stdin], nil, nil, 1000)
  $stdin.gets.strip if local
end

def timed
  began = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
  30000.times do |i|
    record = {id: i, name: "user-#{i}", tags: Array.new(i % 8, &:to_s), body: "x" * (i % 2000)}
    words = record[:tags].join(",").upcase.split(",")
    $kept << [record, words]
    $kept.clear if $kept.size > 1000
  end
  Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) - began
end

puts "ready"
while (line = $stdin.gets)
  puts send(line.strip) || "ok"
end
