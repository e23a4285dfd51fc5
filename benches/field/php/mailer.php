<?php
// Writes a mail for each shipped order, for the mail spool.
declare(strict_types=1);

require __DIR__ . '/eloquent.php';

foreach (Order::where('status', 'shipped')->lazyById(500) as $order) {
    $customer = $order->customer; // fault: query-per-row
    echo "To: $customer->email\nSubject: $order->reference is on its way\n\n";
}
