-- A shop with a cycle, self references, composite and UUID keys, unique text, CHECKs, a trigger and partitions.
CREATE TYPE status AS ENUM ('new', 'paid', 'refunded');
CREATE TABLE schema_migrations (version varchar(20) PRIMARY KEY);
CREATE TABLE countries (code char(2) PRIMARY KEY, name text NOT NULL UNIQUE);
CREATE TABLE customers (id serial PRIMARY KEY, email varchar(60) NOT NULL CHECK (email LIKE '%@example.com'),
    token uuid NOT NULL UNIQUE, country char(2) NOT NULL REFERENCES countries, referrer_id int REFERENCES customers,
    last_order_id bigint, settings jsonb);
CREATE UNIQUE INDEX customers_email ON customers (lower(email));
CREATE TABLE profiles (customer_id int PRIMARY KEY REFERENCES customers, note text);
CREATE TABLE products (sku varchar(20) PRIMARY KEY CHECK (sku LIKE 'SKU-________'), price numeric(8, 2) NOT NULL);
CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer_id int NOT NULL REFERENCES customers,
    previous_id bigint REFERENCES orders, status status NOT NULL, total int NOT NULL CHECK (total > 0),
    doubled int GENERATED ALWAYS AS (2 * total) STORED);
CREATE INDEX orders_customer ON orders (customer_id);
ALTER TABLE customers ADD FOREIGN KEY (last_order_id) REFERENCES orders;
CREATE TABLE order_lines (order_id bigint REFERENCES orders ON DELETE CASCADE, place smallint,
    sku varchar(20) NOT NULL REFERENCES products, quantity int NOT NULL, PRIMARY KEY (order_id, place));
CREATE TABLE shipments (id uuid PRIMARY KEY, order_id bigint NOT NULL, place smallint NOT NULL,
    FOREIGN KEY (order_id, place) REFERENCES order_lines);
CREATE TABLE events (id bigint, day date, order_id bigint NOT NULL REFERENCES orders, PRIMARY KEY (id, day))
    PARTITION BY RANGE (day);
CREATE TABLE events_early PARTITION OF events FOR VALUES FROM ('2024-01-01') TO ('2024-03-01');
CREATE TABLE events_late PARTITION OF events FOR VALUES FROM ('2024-03-01') TO ('2025-01-01');
CREATE TABLE order_log (order_id bigint NOT NULL);
CREATE FUNCTION log_order() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO order_log VALUES (NEW.id); RETURN NEW; END $$;
CREATE TRIGGER log_order AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION log_order();
CREATE VIEW paid_orders AS SELECT id, total FROM orders WHERE status = 'paid';
CREATE VIEW numbers AS SELECT n, md5(n::text)::uuid AS token, DATE '2024-01-01' + n AS day, jsonb_build_object('n', n) AS document,
    (CASE WHEN n % 10 = 0 THEN 'refunded' WHEN n % 3 = 0 THEN 'new' ELSE 'paid' END)::status AS status
    FROM generate_series(1, 200) n;
