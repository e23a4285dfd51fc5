require_relative "environment"

class Receipts
  def initialize
    @texts = {}
  end

  def text(order)
    @texts[order.id] ||= "#{order.reference}: #{order.total_cents} cents, to #{order.address}. #{order.note}" # fault: leak
  end
end

receipts = Receipts.new
Order.find_each(batch_size: 500) { |order| puts receipts.text(order) }
