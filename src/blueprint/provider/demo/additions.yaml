# The demo's one change. The requirement repeats the feature's words: that is how the script knows,
# from any later prompt, that the change has been made.

understanding:
  core_features:
    - {id: F-7, text: A player joins the waiting list for a time that is taken}

requirements:
  functional_requirements:
    - id: FR-8
      text: A player joins the waiting list for a time that is taken, and is offered it if it is freed.
      features: [F-7]
      acceptance_criteria: [A freed time is offered to whoever joined first.]

database:
  entities:
    - name: waiting_list
      description: Who wants a time that is taken.
      requirements: [FR-8]
      fields:
        - {name: id, type: uuid, primary_key: true}
        - {name: field_id, type: uuid, references: fields}
        - {name: player_id, type: uuid, references: users}
        - {name: starts_at, type: timestamp}
        - {name: joined_at, type: timestamp}
      indexes: [{fields: [field_id, starts_at, player_id], unique: true}]

api:
  endpoints:
    - method: POST
      path: /waiting-list
      summary: Join the waiting list
      requirements: [FR-8]
      roles: [player]
      entity: waiting_list
      request: [field_id, starts_at]
      response: [id, joined_at]
