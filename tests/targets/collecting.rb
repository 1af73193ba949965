# Forks with a heap of about 20 MiB. The child either collects, or writes with the collector off.
$stdout.sync = true
GC.disable
kept = Array.new(250_000) { [0] }
Array.new(250_000) { [0] }.clear
child = fork do
  puts Process.pid
  while (order = $stdin.gets)
    case order.chomp
    when "collect" then GC.enable; GC.start; GC.disable
    when "write" then kept.each { |item| item[0] = 1 }
    when "allocate" then GC.enable; count = GC.count; Object.new until GC.count > count + 1; GC.disable
    end
    puts "done"
  end
  exit!
end
Process.wait(child)
