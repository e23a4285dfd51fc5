<?php
// Queues a reminder for each unpaid invoice, in the table that the mail worker sends from.
declare(strict_types=1);

$config = require __DIR__ . '/config.php';
$url = parse_url($config['database_url']) + ['port' => 3306, 'pass' => ''];
$pdo = new PDO(
    "mysql:host={$url['host']};port={$url['port']};dbname=" . ltrim($url['path'], '/') . ';charset=utf8mb4',
    rawurldecode($url['user']),
    rawurldecode($url['pass']),
    [PDO::ATTR_DEFAULT_FETCH_MODE => PDO::FETCH_OBJ],
);

$invoices = $pdo->query(
    'SELECT invoices.*, name, email FROM invoices JOIN customers ON customers.id = customer_id
     WHERE paid_on IS NULL ORDER BY invoices.id'
)->fetchAll();
$queue = $pdo->prepare('INSERT INTO outbox (sender, recipient, subject, body) VALUES (?, ?, ?, ?)');

$pdo->beginTransaction();
foreach ($invoices as $invoice) {
    $body = "Dear $invoice->name,\n\nYour payment of $invoice->amount was due on $invoice->due_on.\n";
    $queue->execute([$config['sender'], $invoice->email, "Invoice $invoice->id is unpaid", $body]);
}
$pdo->commit();
echo 'Queued ', count($invoices), " reminders.\n";
