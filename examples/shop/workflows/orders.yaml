name: Process an order
input:
  type: object
  required: [id, total]
  properties:
    id: {type: string}
    total: {type: number}
    card: {type: string}
    coupon: {type: string}
on_failure: rollback
steps:
  - id: coupon
    when: input.coupon is defined
    action: http
    with: {url: "{{ vars.api }}/coupons/{{ input.coupon }}"}
    on_error:
      errors: [DataError]
      steps:
        - id: note
          action: log
          with: {message: "Order {{ input.id }} pays the full price: there is no coupon {{ input.coupon }}"}
      then: resume
      output: {body: {percent: 0}}

  - action: pricing:price
    with: {total: "{{ input.total }}", percent_off: "{{ coupon.body.percent | default(0) }}"}

  - id: reserve
    action: http
    with: {method: POST, url: "{{ vars.api }}/holds", json: {order: "{{ input.id }}"}}
    undo:
      - id: release
        action: http
        with: {method: DELETE, url: "{{ vars.api }}/holds/{{ reserve.body.id }}"}

  - id: charge
    action: http
    with:
      method: POST
      url: "{{ vars.api }}/charges"
      json: {order: "{{ input.id }}", amount: "{{ price }}", card: "{{ input.card | default('good') }}"}
    retry: {attempts: 5, delay: 300ms}
    verify:  # if the answer is lost, ask the bank what happened
      after: 1s  # this bank is on loopback; give a real one longer
      steps:
        - id: look_up
          action: http
          with: {url: "{{ vars.api }}/charges", query: {order: "{{ input.id }}"}}
        - id: found
          set: "{{ {'body': look_up.body.charge} if look_up.body.charge else null }}"
    undo:
      - id: refund
        action: http
        with: {method: DELETE, url: "{{ vars.api }}/charges/{{ charge.body.id }}"}

  - id: ship
    action: http
    with: {method: POST, url: "{{ vars.api }}/shipments", json: {order: "{{ input.id }}"}}
    idempotent: true  # the carrier honours the Idempotency-Key header
    retry: {attempts: 2, delay: 300ms}

output: {paid: "{{ price }}", shipment: "{{ ship.body.id }}"}
