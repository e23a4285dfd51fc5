CREATE TABLE customers (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(100) NOT NULL,
    email VARCHAR(255) NOT NULL UNIQUE
);
CREATE TABLE invoices (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    customer_id BIGINT NOT NULL,
    amount DECIMAL(10, 2) NOT NULL,
    due_on DATE NOT NULL,
    paid_on DATE,
    FOREIGN KEY (customer_id) REFERENCES customers (id)
);
CREATE TABLE outbox (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    sender VARCHAR(255) NOT NULL,
    recipient VARCHAR(255) NOT NULL,
    subject VARCHAR(255) NOT NULL,
    body TEXT NOT NULL
);

INSERT INTO customers
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100)
SELECT n, CONCAT('Customer ', n), CONCAT('c', n, '@example.com') FROM numbers;

INSERT INTO invoices
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 400)
SELECT n, 1 + n * 37 % 100, 10 + n * 7919 % 20000 / 100, DATE '2024-01-15' + INTERVAL n DAY,
       IF(n % 3 = 0, NULL, DATE '2024-01-10' + INTERVAL n DAY)
FROM numbers;
