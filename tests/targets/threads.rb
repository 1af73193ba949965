# Threads that wait at known places. Each prints what Ruby itself says of its stack.
require "json"
$stdout.sync = true
GATE, OPENER = IO.pipe

def report(name)
  frames = caller_locations(1).map { |frame| [frame.label.sub(/[\w:]+[#.]/, ""), frame.path, frame.lineno] }
  own = frames.reject { |label, path, _| path.start_with?("<internal:") || %w[each eval].include?(label) }
  $stdout.write(JSON.generate([name, own]) + "\n")
end

def wait_here(name, input = GATE) report(name) && input.gets end

def descend(depth)
  return wait_here("deep") if depth == 0
  descend(depth - 1)
end

def iterate
  [1].each do
    wait_here("block")
  end
end

# Ruby indexes the lines of short, middling and long methods in three ways.
[10, 40, 700].each do |lines|
  eval("def long_#{lines}\n#{"x = rand\n" * lines}wait_here('long #{lines}')\nrand\nend", binding, "made.rb", 100)
end

Thread.new {}.join
Thread.new { descend(5) }
Thread.new { iterate }
Thread.new { long_10 }
Thread.new { long_40 }
Thread.new { long_700 }
Thread.new { Fiber.new { wait_here("fiber") }.resume }
wait_here("main", $stdin)
puts "done"
