<?php
// Prints the events as CSV.
declare(strict_types=1);

require __DIR__ . '/settings.php';

$pdo = connect();
$pdo->setAttribute(PDO::MYSQL_ATTR_USE_BUFFERED_QUERY, false);
$events = $pdo->query('SELECT * FROM events ORDER BY id');
while ($event = $events->fetch()) {
    fputcsv(STDOUT, $event, escape: '');
}
