<?php
// Prints the events as JSON lines, from a cursor on the server.
declare(strict_types=1);

$db = require __DIR__ . '/dbal.php';

$db->beginTransaction();
$db->executeStatement('DECLARE archive CURSOR FOR SELECT id, kind, payload FROM events ORDER BY id');
while ($events = $db->fetchAllAssociative('FETCH 500 FROM archive')) {
    foreach ($events as $event) {
        echo json_encode($event), "\n";
    }
}
$db->commit();
