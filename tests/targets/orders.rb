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
end

$orders = Array.new(300) { |i| Shop::Order.new(i) }
$orders.each { |order| order.instance_variable_set(:@late, 7) }
$orders.first.define_singleton_method(:special) { true }
$points = Array.new(40) { |i| Shop::Point.new(i, i) }
$baskets = Array.new(7) { Shop::Basket.new }

$stdout.sync = true
puts "ready"
puts "done" while $stdin.gets
