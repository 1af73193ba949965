# A Rack application that keeps a session for each visit, and some pages.
require "json"
require "objspace"

module Store
  PAGES = {}

  class App
    def initialize
      @sessions = {}
    end

    def call(env)
      [200, {}, [send(env["PATH_INFO"].delete_prefix("/"), env["QUERY_STRING"].to_i).to_s]]
    end

    private

    def visit(count)
      count.times do
        id = "secret-#{@sessions.size}-#{rand(1 << 40)}"
        cart = Array.new(4) { |i| { "item" => "item #{i} " * 30, "price" => i } }
        @sessions[id] = { cart: JSON.parse(JSON.generate(cart)), seen: Time.now }
        PAGES[@sessions.size % 500] = "page " * 400
      end
    end

    def in_use(_)
      3.times { GC.start }
      ObjectSpace.memsize_of_all
    end

    def forget(_)
      @sessions = {}
    end
  end

  APP = App.new
end

run Store::APP
