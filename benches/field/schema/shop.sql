-- 250 customers, 1,000 orders and 1,500 items. `invoices` starts empty. Every foreign key has an index.
CREATE TABLE countries (
    id INTEGER PRIMARY KEY,
    code CHAR(2) NOT NULL UNIQUE,
    name VARCHAR(60) NOT NULL
);
CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    country_id INTEGER NOT NULL,
    name VARCHAR(100) NOT NULL,
    email VARCHAR(255) NOT NULL UNIQUE,
    FOREIGN KEY (country_id) REFERENCES countries (id)
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL,
    reference VARCHAR(40) NOT NULL UNIQUE,
    status VARCHAR(12) NOT NULL,
    total_cents INTEGER NOT NULL,
    tax_cents INTEGER,
    address VARCHAR(255) NOT NULL,
    note TEXT,
    placed_on DATE NOT NULL,
    FOREIGN KEY (customer_id) REFERENCES customers (id)
);
CREATE TABLE order_items (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL,
    sku VARCHAR(20) NOT NULL,
    quantity INTEGER NOT NULL,
    price_cents INTEGER NOT NULL,
    FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE
);
CREATE TABLE invoices (
    order_id INTEGER PRIMARY KEY,
    amount_cents INTEGER NOT NULL,
    address VARCHAR(255) NOT NULL,
    FOREIGN KEY (order_id) REFERENCES orders (id)
);
CREATE INDEX customers_country_id ON customers (country_id);
CREATE INDEX orders_customer_id ON orders (customer_id);
CREATE INDEX order_items_order_id ON order_items (order_id);

INSERT INTO countries VALUES
    (1, 'BR', 'Brazil'), (2, 'DE', 'Germany'), (3, 'IN', 'India'), (4, 'JP', 'Japan'), (5, 'US', 'United States');

INSERT INTO customers
SELECT n, 1 + n % 5, 'Customer ' || n, 'customer' || n || '@example.com' FROM numbers WHERE n <= 250;

INSERT INTO orders
SELECT n, 1 + n * 37 % 250, 'ORD-' || (100000 + n),
    CASE WHEN n % 11 = 0 THEN 'cancelled' WHEN n % 7 = 0 THEN 'pending' WHEN n % 3 = 0 THEN 'paid' ELSE 'shipped' END,
    500 + n * 719 % 30000, NULL,
    'Flat ' || (1 + n % 40) || ', ' || (1 + n * 13 % 300) || ' Station Road, Newtown ' || (10000 + n * 97 % 89999),
    CASE WHEN n % 4 > 0 THEN 'Please leave the parcel with the neighbour at number ' || (1 + n % 90)
        || ' if nobody is at home, and send a message when it has been delivered.' END,
    DATE('2024-' || (10 + n % 3) || '-' || (10 + n % 19))
FROM numbers WHERE n <= 1000;

INSERT INTO order_items
SELECT n, 1 + n * 7 % 1000, 'SKU-' || (100 + n % 60), 1 + n % 4, 250 + n % 60 * 115 FROM numbers WHERE n <= 1500;
