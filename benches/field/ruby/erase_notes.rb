require_relative "environment"

# The batches release nothing: their locks are held until the one commit.
Order.transaction do
  Order.in_batches(of: 500).update_all(note: nil) # fault: long-transaction
end
