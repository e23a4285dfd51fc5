<?php
declare(strict_types=1);

return [
    'database_url' => getenv('DATABASE_URL') ?: 'mysql://root@127.0.0.1:3306/billing_dev',
    'sender' => 'billing@example.com',
];
