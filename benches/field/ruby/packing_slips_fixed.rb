require_relative "environment"

Order.includes(:order_items).find_each(batch_size: 500) do |order|
  skus = order.order_items.map(&:sku)
  puts "#{order.reference}: #{skus.sort.join(" ")}"
end
