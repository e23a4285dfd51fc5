# Makes the invoices afresh, a range of orders at a time.
require "pg"

db = PG.connect(ENV.fetch("DATABASE_URL"))
last = 0
while (stop = db.exec_params("SELECT max(id) FROM (SELECT id FROM orders WHERE id > $1 ORDER BY id LIMIT 500) page", [last]).getvalue(0, 0))
  db.exec_params(<<~SQL, [last, stop])
    INSERT INTO invoices SELECT id, total_cents, address FROM orders WHERE id > $1 AND id <= $2
    ON CONFLICT (order_id) DO UPDATE SET amount_cents = excluded.amount_cents, address = excluded.address
  SQL
  last = stop
end
