require "active_record"

# Active Record names its adapters after their gems.
ENV["DATABASE_URL"] = ENV.fetch("DATABASE_URL").sub(/\Amysql:/, "mysql2:").sub(%r{\Asqlite:///}, "sqlite3:")
ActiveRecord::Base.establish_connection
ActiveRecord::Migration.verbose = false

class Order < ActiveRecord::Base
  has_many :order_items
end

class OrderItem < ActiveRecord::Base
end
