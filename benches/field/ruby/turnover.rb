require_relative "environment"

ids = Order.where(status: %w[paid shipped]).map(&:id) # fault: whole-result
puts OrderItem.where(order_id: ids).sum("quantity * price_cents") # fault: growing-statement
