<?php
// Prints the events as JSON lines. The iterator looks like a stream, but the driver has fetched every row.
declare(strict_types=1);

$db = require __DIR__ . '/dbal.php';

foreach ($db->iterateAssociative('SELECT id, kind, payload FROM events ORDER BY id') as $event) { // fault: whole-result
    echo json_encode($event), "\n";
}
