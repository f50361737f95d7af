name: shop
modules: [shop.orders]
lifespan: shop.database:connected
