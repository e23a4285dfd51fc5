-- 1,000 webhook events, with wide rows and no relations.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    delivery_key VARCHAR(60) NOT NULL UNIQUE,
    kind VARCHAR(30) NOT NULL,
    payload TEXT NOT NULL,
    processed INTEGER NOT NULL,
    received_on DATE NOT NULL
);

INSERT INTO events
SELECT n, 'evt-' || (100000 + n * 7),
    CASE n % 4 WHEN 0 THEN 'payment.failed' WHEN 1 THEN 'payment.refunded' ELSE 'payment.succeeded' END,
    '{"amount": ' || (500 + n * 719 % 30000) || ', "currency": "EUR", "ip": "192.0.2.' || (n % 250)
        || '", "agent": "Mozilla/5.0 (X11; Linux x86_64; rv:' || (100 + n % 30) || '.0) Gecko/20100101 Firefox"'
        || ', "return_url": "https://shop.example.com/checkout/complete?session=' || (1000000 + n * 613)
        || '", "description": "Payment for an order in the online shop, by card, with 3-D Secure"}',
    0, DATE('2024-' || (10 + n % 3) || '-' || (10 + n % 19))
FROM numbers WHERE n <= 1000;
