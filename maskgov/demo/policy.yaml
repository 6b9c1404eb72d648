connections:
  - name: shop
    role: source
    url: $files/shop
    info_types:
      customers.csv: {customer_id: GENERIC_ID, id_number: GOVERNMENT_ID, born: DATE_OF_BIRTH, city: LOCATION, zip: POSTAL_CODE}
  - {name: call-centre, role: source, url: "$files/call-centre"}
  - {name: training, role: target, url: "$files/training"}
  - {name: testing, role: target, url: "$files/testing"}
  - {name: analytics, role: target, url: "$files/analytics"}
  - {name: laptop, role: target, url: "$files/laptop"}
  - {name: staff, role: source, url: "sqlite:///$path/staff.db"}
  - {name: rota-testing, role: target, url: "sqlite:///$path/rota-testing.db"}
  - {name: dumps, role: target, url: "$files/dumps?format=sql.gz"}

templates:
  - {name: contact-details, description: "Preview the job redact-calls, then add EMAIL_ADDRESS here.", info_types: [PHONE_NUMBER]}

rulesets:
  - name: calls
    source: call-centre
    tables:
      calls.csv:
        Date: keep
        Bank: keep
        State: keep
        Zip: keep
        Notes: {technique: redact, template: contact-details, char: "#"}
  - name: shop
    source: shop
    tables:
      customers.csv:
        customer_id: key
        first_name: first_name
        last_name: last_name
        email: email
        phone: phone
        ssn: ssn
        id_type: keep
        id_number:
          technique: case
          when:
            - if: TRIM(id_type) IN ('SSN', 'EIN', 'DL')
              then: {technique: expression, sql: "'XXX-XX-' || SUBSTR(id_number, 8, 4)"}
          else: nullify
        born: {technique: date_shift, subject: customer_id, days: 180}
        street: street_address
        city: {technique: keep, reason: "Only five large cities occur."}
        zip: {technique: keep, reason: "Shipping costs are worked out from it."}
      orders.csv:
        order_id: key
        customer_id: key
        placed: {technique: date_shift, subject: customer_id, days: 30}
        shipped: {technique: date_shift, subject: customer_id, days: 30}
        total: keep
        status: keep
      support_calls.csv:
        call_id: keep
        order_id: key
        topic: keep
        notes: {technique: redact, replace: fake}
    references:
      - {table: orders.csv, columns: [customer_id], parent: customers.csv, parent_columns: [customer_id]}
      - {table: support_calls.csv, columns: [order_id], parent: orders.csv, parent_columns: [order_id]}
  - name: staff
    source: staff
    tables:
      employee: {id: key, first_name: first_name, last_name: last_name, email: email, born: date_shift}
      shift: {weekday: keep, hours: keep}

jobs:
  - name: copy-staff
    source: staff
    target: rota-testing
    ruleset: staff
    load: replace
    purpose: A database for testing the new rota.
  - name: rota-for-laptop
    source: staff
    target: dumps
    ruleset: staff
    purpose: Ten employees with their managers and shifts, as a database that a developer can pull.
    recipients: [recipient]
    retention_days: 14
    subset:
      start:
        employee: {rows: 10}
  - name: redact-calls
    source: call-centre
    target: training
    ruleset: calls
    load: replace
    purpose: Real call notes, for training new agents.
  - name: refresh-testing
    source: shop
    target: testing
    ruleset: shop
    load: replace
    purpose: Realistic data for testing the new checkout.
    recipient: The checkout team
    retention_days: 30
  - name: share-with-analytics
    source: shop
    target: analytics
    ruleset: shop
    load: replace
    purpose: The analytics team wants to study why orders are returned.
    recipient: The analytics team
    retention_days: 90
  - name: subset-for-laptop
    source: shop
    target: laptop
    ruleset: shop
    load: replace
    purpose: One customer in ten, with their paid orders and the calls about those, for working offline.
    recipient: The checkout team
    retention_days: 14
    subset:
      start:
        customers.csv: {percent: 10}
      filter:
        orders.csv: status = 'paid'
