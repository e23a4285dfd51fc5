require_relative "environment"

class AddCurrency < ActiveRecord::Migration[6.1]
  def up
    add_column :orders, :currency, :string # fault: table-lock
    Order.update_all(currency: "EUR") # fault: long-transaction
    change_column_null :orders, :currency, false
    add_index :orders, :currency
  end
end

# As `rails db:migrate` runs it.
ActiveRecord::Base.transaction { AddCurrency.migrate(:up) }
