<?php
// Prints the customers and their orders, as they were at one moment.
declare(strict_types=1);

require __DIR__ . '/settings.php';

$pdo = connect();
$pdo->setAttribute(PDO::MYSQL_ATTR_USE_BUFFERED_QUERY, false);
$pdo->exec('START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY');
foreach (['customers', 'orders'] as $table) {
    foreach ($pdo->query("SELECT * FROM $table ORDER BY id") as $row) {
        echo json_encode([$table => $row]), "\n";
    }
}
$pdo->exec('COMMIT');
