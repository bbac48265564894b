import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Fetches each URL twice with each of the JDK's clients, then shows its proxy's port and waits. */
public class FetchAll {
    public static void main(String[] urls) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        for (String url : urls) {
            URI uri = URI.create(url);
            for (int round = 0; round < 2; round++) {
                var body = HttpRequest.BodyPublishers.ofString("data");
                HttpRequest request = HttpRequest.newBuilder(uri).POST(body).build();
                System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
                System.out.println(new String(uri.toURL().openStream().readAllBytes()));
            }
        }
        System.out.println(System.getProperty("https.proxyPort"));
        System.in.read();
    }
}
