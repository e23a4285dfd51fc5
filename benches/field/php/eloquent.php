<?php
declare(strict_types=1);

use Illuminate\Database\Capsule\Manager;
use Illuminate\Database\Eloquent\Model;
use Illuminate\Database\Eloquent\Relations\BelongsTo;

require 'Illuminate/Database/autoload.php';
require __DIR__ . '/settings.php';

class Customer extends Model
{
}

class Order extends Model
{
    public function customer(): BelongsTo
    {
        return $this->belongsTo(Customer::class);
    }
}

class OrderItem extends Model
{
}

$manager = new Manager();
$manager->addConnection(database());
$manager->bootEloquent();
