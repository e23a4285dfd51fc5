<?php
// Deletes cancelled orders, a page at a time. The cascade needs an index on order_items.order_id.
declare(strict_types=1);

require __DIR__ . '/settings.php';

$pdo = connect();
$page = $pdo->prepare('SELECT id FROM orders WHERE id > ? ORDER BY id LIMIT 2000');
$delete = $pdo->prepare("DELETE FROM orders WHERE id BETWEEN ? AND ? AND status = 'cancelled'");
$deleted = $last = 0;
while ($page->execute([$last]) && $ids = $page->fetchAll(PDO::FETCH_COLUMN)) {
    $last = end($ids);
    $delete->execute([$ids[0], $last]); // fault: repeated-scan, long-transaction
    $deleted += $delete->rowCount();
}
echo "Deleted $deleted orders\n";
