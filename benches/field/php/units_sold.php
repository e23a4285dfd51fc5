<?php
// Prints the number of units sold.
declare(strict_types=1);

require __DIR__ . '/eloquent.php';

$orders = Order::where('status', '<>', 'cancelled')->get(); // fault: whole-result
$units = OrderItem::whereIn('order_id', $orders->modelKeys())->sum('quantity'); // fault: growing-statement
echo "$units units\n";
