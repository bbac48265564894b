package sandboxgateway;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Base64;
import java.util.HashSet;
import java.util.Set;

/**
 * Gives the gateway the proxy password in HTTPS_PROXY, which no Java client reads.
 *
 * <p>A default Authenticator would not do, since HttpClient and OkHttp never ask it. So the JVM's
 * proxy becomes a loopback port of its own, which adds Proxy-Authorization. That port serves this
 * process alone: any other that shares the loopback could otherwise use the grant.
 *
 * <p>After a change, run scripts/build-java-agent.
 */
public final class ProxyAgent {
    private static final int LONGEST_LINE = 128 * 1024;

    public static void premain(String unused) {
        String url = System.getenv("HTTPS_PROXY");
        if (url == null || !Files.exists(Paths.get("/proc/self/net/tcp"))) {
            return;
        }
        try {
            start(URI.create(url).getAuthority());
        } catch (IOException | RuntimeException error) {
            // An exception would abort the JVM, and its message may quote the password.
            System.err.println("gateway: Java cannot use HTTPS_PROXY: " + error.getClass());
        }
    }

    /** The authority is split here, because URI knows no host with an underscore. */
    private static void start(String authority) throws IOException {
        String host = System.getProperty("https.proxyHost", "");
        int port = Integer.getInteger("https.proxyPort", 0);
        int at = authority.lastIndexOf('@');
        String address = authority.substring(at + 1).replace("[", "").replace("]", "");
        if (at < 0 || !address.equalsIgnoreCase(host + ":" + port)) {
            return; // There is no password, or the command line names another proxy.
        }
        byte[] login = authority.substring(0, at).getBytes(ISO_8859_1);
        String header = "Proxy-Authorization: Basic " + Base64.getEncoder().encodeToString(login);
        ServerSocket listener = new ServerSocket(0, 1024, InetAddress.getByName("127.0.0.1"));
        for (String scheme : new String[] {"http", "https"}) {
            System.setProperty(scheme + ".proxyHost", "127.0.0.1");
            System.setProperty(scheme + ".proxyPort", String.valueOf(listener.getLocalPort()));
        }
        spawn(() -> {
            while (!listener.isClosed()) {
                try {
                    Socket client = listener.accept();
                    spawn(() -> serve(client, host, port, header));
                } catch (IOException outOfFiles) {
                    Thread.sleep(100);
                }
            }
        });
    }

    private static void serve(Socket accepted, String host, int port, String header)
            throws IOException {
        try (Socket client = accepted; Socket gateway = new Socket(Proxy.NO_PROXY)) {
            if (!isOurs(client)) {
                return;
            }
            InputStream request = new BufferedInputStream(client.getInputStream());
            String head = withHeader(request, header);
            gateway.connect(new InetSocketAddress(host, port));
            client.setTcpNoDelay(true);
            gateway.setTcpNoDelay(true);
            gateway.getOutputStream().write(head.getBytes(ISO_8859_1));
            spawn(() -> {
                try {
                    copy(request, gateway.getOutputStream());
                } finally {
                    gateway.shutdownOutput();
                }
            });
            client.setSoLinger(true, 0); // A reset must not pass for the end of a body.
            copy(gateway.getInputStream(), client.getOutputStream());
            client.setSoLinger(false, 0);
        }
    }

    /** Only a connection's first head gets the header, so a plain request is also its last. */
    private static String withHeader(InputStream request, String header) throws IOException {
        StringBuilder head = new StringBuilder(line(request)).append(header).append("\r\n");
        boolean closes = head.indexOf("CONNECT ") != 0;
        for (String line = line(request); !line.trim().isEmpty(); line = line(request)) {
            if (!line.regionMatches(true, 0, "Proxy-Authorization:", 0, 20)) {
                head.append(line);
            }
        }
        return head.append(closes ? "Connection: close\r\n\r\n" : "\r\n").toString();
    }

    private static String line(InputStream from) throws IOException {
        StringBuilder line = new StringBuilder();
        for (int next = 0; next != '\n'; line.append((char) next)) {
            next = from.read();
            if (next < 0 || line.length() > LONGEST_LINE) {
                throw new IOException("the request's head is cut short or too long");
            }
        }
        return line.toString();
    }

    /** Whether the other end of this connection is one of this process's open files. */
    private static boolean isOurs(Socket client) throws IOException {
        if (!client.getInetAddress().equals(client.getLocalAddress())) {
            return false;
        }
        String from = String.format("0100007F:%04X", client.getPort());
        String to = String.format("0100007F:%04X", client.getLocalPort());
        // The kernel may skip a row while others come and go.
        for (String table : new String[] {"tcp6", "tcp", "tcp6", "tcp", "tcp6", "tcp"}) {
            Path path = Paths.get("/proc/self/net", table);
            if (!Files.exists(path)) {
                continue;
            }
            String prefix = table.equals("tcp") ? "" : "0000000000000000FFFF0000";
            for (String row : Files.readAllLines(path, ISO_8859_1)) {
                if (row.contains(" " + prefix + from + " " + prefix + to + " ")) {
                    return openFiles().contains("socket:[" + row.trim().split(" +")[9] + "]");
                }
            }
        }
        return false;
    }

    private static Set<String> openFiles() throws IOException {
        Set<String> names = new HashSet<>();
        try (DirectoryStream<Path> links = Files.newDirectoryStream(Paths.get("/proc/self/fd"))) {
            for (Path link : links) {
                try {
                    names.add(Files.readSymbolicLink(link).toString());
                } catch (IOException closedMeanwhile) {
                    continue;
                }
            }
        }
        return names;
    }

    private static void copy(InputStream from, OutputStream to) throws IOException {
        byte[] buffer = new byte[64 * 1024];
        for (int size = from.read(buffer); size >= 0; size = from.read(buffer)) {
            to.write(buffer, 0, size);
        }
    }

    private interface Job {
        void run() throws IOException, InterruptedException;
    }

    private static void spawn(Job job) {
        Thread thread = new Thread(() -> {
            try {
                job.run();
            } catch (IOException | InterruptedException ended) {
                // The client learns of it from its closed connection.
            }
        }, "sandbox-gateway-proxy");
        thread.setDaemon(true);
        thread.start();
    }
}
