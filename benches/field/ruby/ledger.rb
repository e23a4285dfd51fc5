# Prints the ledger. Each page adds up all the earlier orders for its opening balance.
require_relative "environment"

Order.find_in_batches(batch_size: 500) do |orders|
  balance = Order.where("id < ?", orders.first.id).sum(:total_cents) # fault: repeated-scan
  orders.each { |order| puts "#{order.reference} #{balance += order.total_cents}" }
end
