# service.rb RATE WORD...: serves RATE requests a second, by the clock. The line `collect` forces a collection.
# Each request leaves 16,000 bytes of garbage. With `leak` it loses 4,000 bytes, and with `sessions` it keeps
# 16,000 for 300 requests. With `promoted` it keeps 4,000 just until they are old, and with `often` every fifth
# request brings on a young collection.
RATE = ARGV.shift.to_i
RESIDENT = Array.new(50_000) { |i| "what the application holds anyway: #{i}" }
LOST = []
SESSIONS = []
PROMOTED = []

def serve
  page = 'x' * 16_000 # @garbage
  SESSIONS.push(page).size > 300 && SESSIONS.shift if ARGV.include?('sessions')
  PROMOTED.push('z' * 4_000).size > 25 && PROMOTED.shift if ARGV.include?('promoted') # @promoted
  LOST << 'y' * 4_000 if ARGV.include?('leak') # @leak
end

def now() Process.clock_gettime(Process::CLOCK_MONOTONIC) end

GC.start
$stdout.sync = true
puts 'ready'
began = now
served = 0
loop do
  if IO.select([$stdin], nil, nil, 0.01)
    break unless $stdin.gets

    GC.start
    puts 'done'
  end
  while served < (now - began) * RATE
    serve
    served += 1
    GC.start(full_mark: false) if ARGV.include?('often') && (served % 5).zero?
  end
end
