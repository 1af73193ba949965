# A middleware that remembers every request.
class Audit
  @entries = []
  class << self
    attr_reader :entries
  end

  def initialize(app)
    @app = app
  end

  def call(env)
    Audit.entries << env['PATH_INFO'] * 4000 # @entry
    @app.call(env)
  end
end

use Audit
run ->(_) { [200, {}, ['ok']] }
