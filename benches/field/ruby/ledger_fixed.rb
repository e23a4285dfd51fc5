# Prints the ledger, and carries the balance from page to page.
require_relative "environment"

balance = 0
Order.find_in_batches(batch_size: 500) do |orders|
  orders.each { |order| puts "#{order.reference} #{balance += order.total_cents}" }
end
