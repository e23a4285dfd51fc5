<?php
// Prints each event's amount. The entity manager keeps every entity that it has loaded.
declare(strict_types=1);

$entities = require __DIR__ . '/doctrine.php';

$page = $entities->createQuery('SELECT e FROM Event e WHERE e.id > :last ORDER BY e.id')->setMaxResults(500);
$last = 0;
while ($events = $page->setParameter('last', $last)->getResult()) { // fault: leak
    foreach ($events as $event) {
        echo $event->kind, ' ', json_decode($event->payload)->amount, "\n";
        $last = $event->id;
    }
}
