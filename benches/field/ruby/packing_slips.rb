require_relative "environment"

Order.find_each(batch_size: 500) do |order|
  skus = order.order_items.map(&:sku) # fault: query-per-row
  puts "#{order.reference}: #{skus.sort.join(" ")}"
end
