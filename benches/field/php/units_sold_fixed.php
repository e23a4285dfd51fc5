<?php
// Prints the number of units sold.
declare(strict_types=1);

require __DIR__ . '/eloquent.php';

$orders = Order::where('status', '<>', 'cancelled')->select('id');
$units = OrderItem::whereIn('order_id', $orders)->sum('quantity');
echo "$units units\n";
