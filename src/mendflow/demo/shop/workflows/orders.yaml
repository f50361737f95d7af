name: Process an order
on_failure: stop  # a person chooses between a redrive and a rollback
triggers:
  - webhook: {path: orders, key: "{{ input.id }}"}
steps:
  - id: coupon
    name: Look up the coupon
    when: input.coupon is defined
    action: http
    with: {url: "{{ vars.api }}/coupons/{{ input.coupon }}"}
    on_error: {errors: [DataError], then: resume, output: {body: {percent: 0}}}

  - id: price
    name: Work out the price
    set: "{{ input.total - coupon.body.percent * input.total / 100 if input.coupon is defined else input.total }}"

  - id: charge
    name: Charge the card
    action: http
    idempotent: true
    retry: {attempts: 5, delay: 400ms}
    with:
      method: POST
      url: "{{ vars.api }}/charges"
      json: {order: "{{ input.id }}", card: "{{ input.card | default('good') }}", amount: "{{ price }}"}
    undo:
      - id: refund
        name: Refund it
        action: http
        with: {method: DELETE, url: "{{ vars.api }}/charges/{{ charge.body.id }}"}

  - id: ship
    name: Book the shipment
    action: http
    idempotent: true
    retry: {attempts: 3, delay: 50ms}
    with:
      method: POST
      url: "{{ vars.api }}/shipments"
      json: {order: "{{ input.id }}", postcode: "{{ input.postcode }}"}

  - id: record
    name: Record the order
    action: datastore
    with:
      action: upsert
      table: orders
      key: "{{ input.id }}"
      data: {paid: "{{ price }}", shipment: "{{ ship.body.id }}"}
