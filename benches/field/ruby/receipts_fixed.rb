require_relative "environment"

class Receipts
  def text(order)
    "#{order.reference}: #{order.total_cents} cents, to #{order.address}. #{order.note}"
  end
end

receipts = Receipts.new
Order.find_each(batch_size: 500) { |order| puts receipts.text(order) }
