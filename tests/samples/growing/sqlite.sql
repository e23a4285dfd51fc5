-- A shop with a cycle, self references, composite and UUID keys, unique text, CHECKs and a trigger.
CREATE TABLE schema_migrations (version varchar(20) PRIMARY KEY);
CREATE TABLE countries (code char(2) PRIMARY KEY, name text NOT NULL UNIQUE);
CREATE TABLE customers (id integer PRIMARY KEY AUTOINCREMENT, email varchar(60) NOT NULL CHECK (email LIKE '%@example.com'),
    token char(36) NOT NULL UNIQUE, country char(2) NOT NULL REFERENCES countries, referrer_id int REFERENCES customers,
    last_order_id int REFERENCES orders, settings text CHECK (json_valid(settings)));
CREATE UNIQUE INDEX customers_email ON customers (lower(email));
CREATE TABLE profiles (customer_id integer PRIMARY KEY REFERENCES customers, note text) STRICT;
CREATE TABLE products (sku varchar(20) PRIMARY KEY CHECK (sku LIKE 'SKU-________'), price numeric(8, 2) NOT NULL);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id int NOT NULL REFERENCES customers, previous_id int REFERENCES orders,
    status text NOT NULL CHECK (status IN ('new', 'paid', 'refunded')), total int NOT NULL CHECK (total > 0),
    doubled int AS (2 * total) STORED);
CREATE INDEX orders_customer ON orders (customer_id);
CREATE TABLE order_lines (order_id int REFERENCES orders ON DELETE CASCADE, place smallint,
    sku varchar(20) NOT NULL REFERENCES products, quantity int NOT NULL, PRIMARY KEY (order_id, place)) WITHOUT ROWID;
CREATE TABLE shipments (id char(36) PRIMARY KEY, order_id int NOT NULL, place smallint NOT NULL,
    FOREIGN KEY (order_id, place) REFERENCES order_lines);
CREATE TABLE events (id int, day date, order_id int NOT NULL REFERENCES orders, PRIMARY KEY (id, day));
CREATE TABLE order_log (order_id int NOT NULL);
CREATE TRIGGER log_order AFTER INSERT ON orders BEGIN INSERT INTO order_log VALUES (NEW.id); END;
CREATE VIEW paid_orders AS SELECT id, total FROM orders WHERE status = 'paid';
CREATE VIEW numbers AS WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 200)
    SELECT n, printf('%08x-0000-4000-8000-000000000000', n) AS token, date('2024-01-01', n || ' days') AS day,
    json_object('n', n) AS document,
    CASE WHEN n % 10 = 0 THEN 'refunded' WHEN n % 3 = 0 THEN 'new' ELSE 'paid' END AS status FROM counted;
