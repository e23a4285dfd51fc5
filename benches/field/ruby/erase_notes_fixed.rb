require_relative "environment"

Order.in_batches(of: 500).update_all(note: nil)
