<?php
// Prints the events as CSV. The loop looks like a stream, but the driver buffers the result.
declare(strict_types=1);

require __DIR__ . '/settings.php';

$pdo = connect();
$events = $pdo->query('SELECT * FROM events ORDER BY id'); // fault: whole-result
while ($event = $events->fetch()) {
    fputcsv(STDOUT, $event, escape: '');
}
