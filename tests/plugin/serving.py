"""The routes, without a TensorBoard around them."""

import msgspec
from werkzeug.test import Client

from tb_steptime.plugin.answers import ROUTES
from tb_steptime.plugin.routes import Routes


def serve(directory):
    client = Client(Routes([(None, str(directory))], []))

    def get(route, status=200, **arguments):
        response = client.get(f"/data/plugin/steptime/{route}", query_string=arguments)
        assert response.status_code == status, response.text
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        if response.is_json:  # nothing checks a struct when it is made, and the tab trusts it
            msgspec.json.decode(response.data, type=ROUTES[route].answer)
        return response.json if response.is_json else response.get_data()

    return get
