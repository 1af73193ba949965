# Holds memory in each kind of variable. For each line that it reads, it lets go of that holder and prints what
# Ruby then freed.
require "objspace"
require "set"

$stdout.sync = true

def texts(count) Array.new(count) { |i| "secret-#{i}".ljust(1000, "x") } end # @texts

Order = Struct.new(:id, :lines)

class Shop
  def initialize
    @name = "corner shop"
    @open = true
    @rate = 1.5
    @kind = :grocer
    @owner = nil
    @sessions = texts(2200)
  end

  def close() @sessions = nil end
end

# Its objects set their variables in so many orders that Ruby moves them into a table.
class Loose
  attr_accessor :load
end

class Node
  def initialize(following) (@following, @text = following, "n" * 1000) end
end

module Store
  CACHE = texts(3000).to_h { |text| [text[0, 30].freeze, text] }
  APP = Shop.new
  ORDER = Order.new(7, texts(1000))
  SEEN = Set.new(texts(1100))
  QUEUE = Queue.new
  TAGGED = "tagged".dup
  LOOSE = Array.new(20) { |i| Loose.new.tap { |loose| loose.instance_variable_set("@v#{i}", i) } }.last
  WEAK = ObjectSpace::WeakMap.new
  @log = texts(2600)
  @@all = texts(2400)

  def self.size() CACHE.size end # fills an inline cache
  def self.drop_log() @log = nil end
  def self.drop_all() @@all = nil end
end

def make_handler
  buffer = texts(1800)
  ->(drop) { buffer = nil if drop }
end

def serve(inbox, outbox)
  pending = texts(1400)
  outbox << 1
  inbox.pop
  pending = nil
  outbox << 1
  sleep
end

def produce
  batch = texts(700)
  Fiber.yield
  batch.size
end

# Stale words on a machine stack keep objects alive, so these get a thread that ends.
def apart(&block) Thread.new { block.call && nil }.join end

Store.size
inbox, outbox = Queue.new, Queue.new
Thread.new { inbox.pop && serve(inbox, outbox) }.name = "worker-3" # before it could get a used stack
apart do
  $global = texts(2000)
  $handler = make_handler
  $list = (1..600).reduce(nil) { |following, _| Node.new(following) }
  @on_main = texts(500)
  texts(1200).each { |text| Store::QUEUE << text }
  Store::TAGGED.instance_variable_set(:@extra, texts(900))
  Store::LOOSE.load = texts(800)
  Thread.main[:cache] = texts(1600)
  Thread.main.thread_variable_set(:pool, texts(1300))
end
$fiber = Fiber.new { produce }.tap(&:resume)
inbox << :begin
outbox.pop

RELEASES = {
  "Store::CACHE" => -> { Store::CACHE.clear.rehash },
  "Store.@log" => -> { Store.drop_log },
  "Store.@@all" => -> { Store.drop_all },
  "Store::APP.@sessions" => -> { Store::APP.close },
  "$global" => -> { $global = nil },
  "$list" => -> { $list = nil },
  "make_handler(): buffer" => -> { $handler.call(true) },
  "Thread.current[:cache]" => -> { Thread.main[:cache] = nil },
  "Thread.current.thread_variable_get(:pool)" => -> { Thread.main.thread_variable_set(:pool, nil) },
  "thread worker-3: serve()" => -> { (inbox << 1) && outbox.pop },
  "Store::QUEUE" => -> { Store::QUEUE.clear },
  "Store::SEEN" => -> { Store.send(:remove_const, :SEEN) },
  "Store::ORDER.lines" => -> { Store::ORDER.lines = nil },
  "Store::TAGGED" => -> { Store::TAGGED.instance_variable_set(:@extra, nil) },
  "Store::LOOSE.@load" => -> { Store::LOOSE.load = nil },
  "fiber: produce()" => -> { $fiber = nil },
  "main.@on_main" => -> { @on_main = nil },
}.freeze

def in_use
  3.times { GC.start }
  ObjectSpace.memsize_of_all
end

in_use
puts "ready"
while (line = $stdin.gets&.chomp)
  case line
  when "garbage" # interned keys, an ID and a weak reference must not keep it
    GC.disable
    apart { Store::WEAK[1] = texts(4000).to_h { |text| [text, 1] }.tap(&:object_id) }
    puts "done"
  when "address" # C memory has the address of garbage
    require "fiddle"
    GC.disable
    $memory = Fiddle::Pointer.malloc(4096)
    apart { $memory[0, 8] = [Fiddle.dlwrap(texts(4000))].pack("Q") }
    puts "done"
  when "number" # and that of a block
    $number = Fiddle::Pointer.malloc(64)
    $number[0, 8] = [Fiddle.malloc(4_000_000)].pack("Q")
    puts "done"
  when "grow"
    $late = texts(6000)
    puts "done"
  when "buffers" # only their C code knows how large they are
    Warning[:experimental] = false
    $buffers = Array.new(32_768) { IO::Buffer.new(2048, IO::Buffer::INTERNAL) }
    puts "done"
  when "fork" # the child ends with its parent
    lifeline, $parent_end = IO.pipe
    fork do
      $parent_end.close
      puts Process.pid
      lifeline.read
    end
  when "many"
    $many = Array.new(1_500_000) { |i| [i.to_s] }
    puts in_use
  else
    before = in_use
    apart(&RELEASES.fetch(line))
    puts before - in_use
  end
end
