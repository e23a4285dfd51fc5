-- A shop with a cycle, self references, composite and UUID keys, unique text, CHECKs, a trigger and partitions.
SET sql_mode = 'STRICT_ALL_TABLES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES';
CREATE TABLE schema_migrations (version varchar(20) PRIMARY KEY);
CREATE TABLE countries (code char(2) PRIMARY KEY, name varchar(40) NOT NULL UNIQUE);
CREATE TABLE customers (id int AUTO_INCREMENT PRIMARY KEY, email varchar(60) NOT NULL UNIQUE CHECK (email LIKE '%@example.com'),
    token char(36) NOT NULL UNIQUE, country char(2) NOT NULL, referrer_id int, last_order_id bigint, settings json,
    FOREIGN KEY (country) REFERENCES countries (code), FOREIGN KEY (referrer_id) REFERENCES customers (id));
CREATE TABLE profiles (customer_id int PRIMARY KEY, note text CHARACTER SET latin1, FOREIGN KEY (customer_id) REFERENCES customers (id));
CREATE TABLE products (sku varchar(20) PRIMARY KEY CHECK (sku LIKE 'SKU-________'), price numeric(8, 2) NOT NULL);
CREATE TABLE orders (id bigint AUTO_INCREMENT PRIMARY KEY, customer_id int NOT NULL, previous_id bigint,
    status enum('new', 'paid', 'refunded') NOT NULL, total int NOT NULL CHECK (total > 0), doubled int AS (2 * total) STORED,
    FOREIGN KEY (customer_id) REFERENCES customers (id), FOREIGN KEY (previous_id) REFERENCES orders (id));
ALTER TABLE customers ADD FOREIGN KEY (last_order_id) REFERENCES orders (id);
CREATE TABLE order_lines (order_id bigint, place smallint, sku varchar(20) NOT NULL, quantity int NOT NULL, PRIMARY KEY (order_id, place),
    FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE, FOREIGN KEY (sku) REFERENCES products (sku));
CREATE TABLE shipments (id char(36) PRIMARY KEY, order_id bigint NOT NULL, place smallint NOT NULL,
    FOREIGN KEY (order_id, place) REFERENCES order_lines (order_id, place));
CREATE TABLE events (id bigint, day date, order_id bigint NOT NULL, PRIMARY KEY (id, day))
    PARTITION BY RANGE COLUMNS (day) (PARTITION early VALUES LESS THAN ('2024-03-01'), PARTITION late VALUES LESS THAN ('2025-01-01'));
CREATE TABLE order_log (order_id bigint NOT NULL);
CREATE TRIGGER log_order AFTER INSERT ON orders FOR EACH ROW INSERT INTO order_log VALUES (NEW.id);
CREATE VIEW paid_orders AS SELECT id, total FROM orders WHERE status = 'paid';
CREATE VIEW numbers AS WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 200)
    SELECT n, INSERT(INSERT(INSERT(INSERT(md5(n), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-') AS token,
    DATE '2024-01-01' + INTERVAL n DAY AS day, json_object('n', n) AS document,
    CASE WHEN n % 10 = 0 THEN 'refunded' WHEN n % 3 = 0 THEN 'new' ELSE 'paid' END AS status FROM counted;
