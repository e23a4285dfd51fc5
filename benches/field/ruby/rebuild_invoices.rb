# Makes the invoices afresh. Nobody can read them from TRUNCATE until the commit.
require "pg"

db = PG.connect(ENV.fetch("DATABASE_URL"))
db.transaction do
  db.exec("TRUNCATE invoices") # fault: table-lock
  db.exec("INSERT INTO invoices SELECT id, total_cents, address FROM orders") # fault: long-transaction
end
