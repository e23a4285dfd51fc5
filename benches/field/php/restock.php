<?php
// Prints the units sold of each product, leaving out the cancelled orders by a list of their ids.
declare(strict_types=1);

use Doctrine\DBAL\Connection;

$db = require __DIR__ . '/dbal.php';

$cancelled = $db->fetchFirstColumn("SELECT id FROM orders WHERE status = 'cancelled'"); // fault: whole-result
$sql = 'SELECT sku, SUM(quantity) FROM order_items WHERE order_id NOT IN (?) GROUP BY sku ORDER BY sku';
foreach ($db->fetchAllKeyValue($sql, [$cancelled], [Connection::PARAM_INT_ARRAY]) as $sku => $units) { // fault: growing-statement
    echo "$sku $units\n";
}
