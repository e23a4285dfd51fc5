<?php
// Prints the units sold of each product, leaving out the cancelled orders by a join.
declare(strict_types=1);

$db = require __DIR__ . '/dbal.php';

$sql = "SELECT sku, SUM(quantity) FROM order_items JOIN orders ON orders.id = order_id
    WHERE status <> 'cancelled' GROUP BY sku ORDER BY sku";
foreach ($db->fetchAllKeyValue($sql) as $sku => $units) {
    echo "$sku $units\n";
}
