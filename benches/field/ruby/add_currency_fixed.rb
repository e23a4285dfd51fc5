require_relative "environment"

class AddCurrency < ActiveRecord::Migration[6.1]
  disable_ddl_transaction!

  def up
    add_column :orders, :currency, :string
    Order.in_batches(of: 500).update_all(currency: "EUR")
    # With a valid check in place, SET NOT NULL does not scan the table.
    add_check_constraint :orders, "currency IS NOT NULL", name: "currency_present", validate: false
    validate_check_constraint :orders, name: "currency_present"
    change_column_null :orders, :currency, false
    remove_check_constraint :orders, name: "currency_present"
    add_index :orders, :currency, algorithm: :concurrently
  end
end

AddCurrency.migrate(:up)
