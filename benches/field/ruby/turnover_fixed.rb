require_relative "environment"

orders = Order.where(status: %w[paid shipped]).select(:id)
puts OrderItem.where(order_id: orders).sum("quantity * price_cents")
