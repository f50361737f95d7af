input: {id: A7, total: 40}
mocks:
  price: {output: 40}
  reserve: {status: 201, body: {id: H1}}
  charge: {status: 201, body: {id: C1}}
  ship: {status: 201, body: {id: S1}}

tests:
  - name: an order is paid and shipped
    expect:
      output: {paid: 40, shipment: S1}

  - name: a busy payment service is asked again, when it says
    mocks:
      charge:
        - {status: 429, headers: {Retry-After: 7200}}
        - {status: 201, body: {id: C1}}
    expect:
      calls: {charge: 2, ship: 1}

  - name: a charge whose answer is lost is found, and not made twice
    mocks:
      charge: {status: 504}
      look_up: {status: 200, body: {charge: {id: C1}}}
    expect:
      calls: {charge: 1, ship: 1}
      in_doubt: []

  - name: a declined card releases the stock and alerts
    mocks:
      charge: {status: 402}
    expect:
      error: {type: DataError, step: charge}
      undone: [reserve]
      with: {release: {url: "http://127.0.0.1:8421/holds/H1"}}
      handlers: [alert]

  - name: an unknown coupon costs no order
    input: {id: A8, total: 40, coupon: NOPE}
    mocks:
      coupon: {status: 404}
    expect:
      with: {price: {percent_off: 0}}
