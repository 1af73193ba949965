# A JRuby target with known objects. It answers each line of its input with "done".
module Shop
  class Order
    def initialize(number)
      @number = number
      @note = "order #{number}"
      @state = :open
      @items = [1.5, nil, true]
    end
  end

  Point = Struct.new(:x, :y)

  class Basket < Array; end

  class Catalog
    @@prices = Array.new(500) { |i| "p#{i}" * 1000 }
    @images = Array.new(300) { "i" * 5000 }

    def initialize
      @index = (1..200).to_h { |i| ["secret #{i}", "x" * 6000] }
    end
  end

  CATALOG = Catalog.new
  PAGES = Array.new(400) { "p" * 8000 }
end

$orders = Array.new(300) { |i| Shop::Order.new(i) }
$orders.each { |order| order.instance_variable_set(:@late, 7) }
$orders.first.define_singleton_method(:special) { true }
$points = Array.new(40) { |i| Shop::Point.new(i, i) }
$baskets = Array.new(7) { Shop::Basket.new }

$log = Array.new(100) { "l" * 10_000 }

$stdout.sync = true
puts "ready"
puts "done" while $stdin.gets
